from importlib import import_module
from types import ModuleType

import pairwise_workers


def test_no_public_name_is_hidden_by_a_subpackage():
    import_module("pairwise_workers.submission.prepare")
    assert [name for name in pairwise_workers.__all__ if isinstance(getattr(pairwise_workers, name), ModuleType)] == []
