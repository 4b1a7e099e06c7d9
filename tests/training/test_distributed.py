import os
import subprocess
import sys
from datetime import timedelta

import torch

from rtl_plugin.models.weights import read_weights
from rtl_plugin.training.distributed import join_process_group

WORKER_SOURCE = """
import os, sys, torch
from rtl_plugin.training.batches import BatchDataset
from rtl_plugin.training.checkpoints import CheckpointWriter
from rtl_plugin.training.config import load_config
from rtl_plugin.training.runner import run_training

batch_ids = []
saves = []
get_batch = BatchDataset.__getitem__
save_checkpoint = CheckpointWriter.save_checkpoint

def record_batch(dataset, request):
    batch = get_batch(dataset, request)
    if request.seed:  # Evaluation batches have seed 0.
        batch_ids.append(batch["pid"].unique().tolist())
    return batch

BatchDataset.__getitem__ = record_batch
CheckpointWriter.save_checkpoint = lambda *args, **kwargs: saves.append(save_checkpoint(*args, **kwargs))
engine = run_training(load_config(None, sys.argv[2:]))
result = {"parameters": dict(engine.model.named_parameters()), "batch_ids": batch_ids, "save_count": len(saves)}
torch.save(result, sys.argv[1] + os.environ["RANK"])
"""


def test_two_processes_stay_synchronized_through_all_stages_with_one_writer(
    training_overrides, save_directory, tmp_path, assert_equal_weights
):
    (tmp_path / "worker.py").write_text(WORKER_SOURCE)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    command += [
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
        tmp_path / "worker.py",
        tmp_path / "rank",
    ]
    # With `test.eval_freq 3`, stage 4 follows an evaluation that only rank 0 runs.
    text = "model rtl_resnet18 loss contrastive rtl.epochs [1,1,1,1] test.eval_freq 3"
    subprocess.run(
        [*command, *training_overrides, *text.split()], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    first, second = (torch.load(tmp_path / f"rank{rank}", weights_only=True) for rank in (0, 1))

    assert_equal_weights(first["parameters"], second["parameters"])
    stage_3_weights = read_weights(save_directory / "model" / "model.pth.tar-3").tensors
    assert not torch.equal(first["parameters"]["base.conv1.weight"], stage_3_weights["base.conv1.weight"])
    assert len(first["batch_ids"]) == 8
    for first_ids, second_ids in zip(first["batch_ids"], second["batch_ids"], strict=True):
        assert (len(first_ids), len(second_ids), len({*first_ids, *second_ids})) == (2, 2, 4)
    assert (first["save_count"], second["save_count"]) == (6, 0)
    assert len(list(save_directory.glob("events.*"))) == 1


def test_process_group_timeout_allows_long_evaluation(monkeypatch):
    calls = []
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "1")
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(
        torch.distributed, "init_process_group", lambda backend, timeout: calls.append((backend, timeout))
    )
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    with join_process_group(torch.device("cuda", 0)):
        ((backend, timeout),) = calls
    assert backend == "nccl"
    assert timeout >= timedelta(hours=12)
