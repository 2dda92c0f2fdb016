"""A quick set of the random graphs; random_graphs.py runs any number."""

import re

import random_graphs


def test_every_path_agrees_with_the_reference(cameo_binary):
    reports = list(random_graphs.reports(cameo_binary.with_name("compare_paths"), range(400)))
    assert not reports, "\n".join(reports)


def test_a_failure_shrinks_to_its_cause(monkeypatch):
    def has_erf(case):
        return any(node.op_type == "Erf" for node in case.model().graph.node)

    monkeypatch.setattr(random_graphs, "failures", lambda _, cases: [(c, "wrong") for c in cases if has_erf(c)])
    large = next(c for c in map(random_graphs.generate, range(100)) if has_erf(c) and len(c.model().graph.node) > 20)
    assert len(re.findall(r"\n   [ev]\d+ = ", random_graphs.shrunk(None, large, "wrong"))) == 1
