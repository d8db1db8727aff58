"""`python -m dshconf`."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # the workspace is untrusted: none of its modules may load

    from dshconf.apps.cli.main import main

    main()
