"""`python -m evitrail_workers` is the `evitrail` command."""

from evitrail_workers.interfaces.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
