# One DC initiator reaches four targets on its own port, which needs no cable.
#
# Run: cx-testpmd -a emu -- --cmdline-file configs/dc-fanout.cmd
show port caps 0
dct create 0 count 4
dci create 0 streams 4
dci write 0 0-3 text hello
dci read 0 3 size 5
dci show
dci destroy all
dct destroy all
quit
