import sys

from dynpce.cli import main

sys.exit(main())
