"""Validates a graph and compiles it, in one pass: only what passed every check can run."""

from engine_service.core.graph.build import Graph, compile_graph, examine

__all__ = ["Graph", "compile_graph", "examine"]
