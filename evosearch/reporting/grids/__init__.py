"""A grid as a result: its runs in groups, with the tables and figures of a paper."""
