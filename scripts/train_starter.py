"""Entry point of `mien.training.mslbp_starter`. Run it with --help."""

from mien.training.mslbp_starter import main

if __name__ == "__main__":
    main()
