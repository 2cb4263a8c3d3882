"""`python -m starhull` is the `starhull` command."""

import sys

from starhull.cli import main

if __name__ == "__main__":
    sys.exit(main())
