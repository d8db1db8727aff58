"""Mends calls whose intent is plain."""
