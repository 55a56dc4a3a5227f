"""The suites. Each module or package here is one, unless its name starts with an underscore.

A suite defines `run(lab: Lab) -> None`. On the command line its underscores are hyphens.
"""
