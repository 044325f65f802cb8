"""A flow as a list, as Mermaid or as SVG."""
