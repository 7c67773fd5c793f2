"""Each module times a group of jobs beside their peers and has `rows(setup) -> Iterator[Row]`."""
