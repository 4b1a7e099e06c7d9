import shutil

import pytest

from benchmarks.accuracy.peers import score_peers
from benchmarks.trackers import PEER_FACTORIES, create_rtl_tracker


def test_peer_is_built_without_frames_and_scored(scene, monkeypatch):
    pytest.importorskip("trackeval")
    shutil.rmtree(scene / "img1")
    setups = []

    def create_tracker(setup):
        setups.append(setup)
        return create_rtl_tracker(setup, embedder=None)

    monkeypatch.setitem(PEER_FACTORIES, "peer", create_tracker)
    assert score_peers(scene.parent, ["peer"], None)["peer"]["HOTA"] > 50
    assert [(setup.fps, setup.has_frames) for setup in setups] == [(25, False)]
