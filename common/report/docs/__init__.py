"""./run report --docs: the measured numbers, tables and figures of the Markdown pages, from docs/results."""
