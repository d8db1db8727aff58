"""The release, apart from the package's root so that importing it forms no cycle."""

__version__ = "0.2.0"
