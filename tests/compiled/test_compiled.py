import pytest
from numba.core import caching

from ivkit.compiled import compiled


def test_loops_run_where_no_folder_can_hold_their_cache(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert compiled(lambda x: 2 * x)(21) == 42
