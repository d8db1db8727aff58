"""Sweeps, tuning and mining in the web UI. The command line runs them, and the page follows their folders."""
