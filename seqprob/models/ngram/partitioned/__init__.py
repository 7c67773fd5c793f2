"""Counting and smoothing in parts, for text that exceeds one process's memory.

The same steps serve one disk and many ranks:

1. `text` reads the corpus once, and keeps it as ids.
2. `runs` counts stretches of it in memory, and stores each as a sorted run for every order.
3. `merging` joins the runs, from the lowest order up. An n-gram's key is (its context's row, its
   last word), so a range of keys is a range of the final trie, however skewed the text is.
4. `problem` passes counts down to suffixes, from the highest order down, and serves tuning.
5. `estimation` smooths from the lowest order up, and `assembly` appends the results to the tables.

Each rank holds one range of every order's rows, as a `Shard`. Whatever an n-gram needs from a row
elsewhere travels by `Routes`. `plan` sizes all the parts.
"""
