from pegasus_gsg.gaps import GapConfig as GapConfig
