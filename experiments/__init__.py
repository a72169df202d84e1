"""The command line, recipes and studies. Installed as `sumlab_experiments`."""
