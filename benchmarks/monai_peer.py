"""The default model's weights in PyTorch, with MONAI's sliding window. Needs `monai`.

Usage: monai_peer.py paper|best INPUT OUTPUT PART PARTS

`paper` takes 64-pixel windows at a stride of 16. `best` takes one window as large as the photo, so that no pixel is
computed twice. Both fold the batch norms, and read photos with defnet.
"""

import sys
from pathlib import Path

import cv2
import torch
from monai.inferers import sliding_window_inference
from PIL import Image

from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.imaging.canvases.tiling import pad, unpadded
from defnet_deploy.model.folder import BUNDLED_FOLDER, load_model
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network


@torch.inference_mode()
def main(setting, inputs, output, part, parts):
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    model = load_model(BUNDLED_FOLDER)
    network = Deployed(load_network(model), fold=True).to(memory_format=torch.channels_last)
    Path(output).mkdir(exist_ok=True)
    for path in sorted(Path(inputs).iterdir())[int(part) :: int(parts)]:
        canvas = prepare(path, model.description.preprocessing)
        pixels = canvas.inputs
        padded = torch.tensor(pad(pixels), dtype=torch.float32)[None]
        window, batch = ((64, 64), 32) if setting == "paper" else (padded.shape[2:], 1)
        (probability,) = sliding_window_inference(padded, window, batch, network, overlap=0.75)[0][unpadded(pixels)]
        mask = canvas.to_mask(probability.numpy() * canvas.inside, model.description.threshold)
        Image.fromarray(mask).save(Path(output, f"{path.name}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
