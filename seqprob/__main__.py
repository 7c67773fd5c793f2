"""`python -m seqprob`."""

import sys

from seqprob.cli.main import main

sys.exit(main())
