"""A standard torchreid training script. The lines that use this package are marked with `<-`.

python examples/register_in_torchreid.py DATA    # DATA is the --out directory of `rtl crops`
"""

import sys

import torch
import torchreid

import rtl_plugin

rtl_plugin.register()  # <- Adds the models, datasets, loss and engines.

if __name__ == "__main__":
    datamanager = torchreid.data.ImageDataManager(
        root=sys.argv[1], sources="mot_crops", height=96, width=32, batch_size_train=32, workers=0
    )
    model = torchreid.models.build_model("rtl_resnet18", datamanager.num_train_pids)  # <- A registered model.
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torchreid.optim.build_optimizer(model, optim="adam", lr=0.001)

    # <- Replaces ImageSoftmaxEngine. It trains the contrastive loss in four stages, which divide max_epoch 1:1:2:2.
    engine = torchreid.engine.ImageSiameseEngine(datamanager, model, optimizer)
    engine.run(save_dir="log/example", max_epoch=6, dist_metric="cosine")
