"""The command line. Heavy libraries are imported inside commands, so `--help` answers at once."""
