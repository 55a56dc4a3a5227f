"""Records a release, and checks that the working tree still offers all of it."""
