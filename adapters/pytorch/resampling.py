"""Resizing, padding and rearranging of images."""

from torch.nn import functional as F

BINDINGS = {
    "interpolate": F.interpolate,
    "pad": F.pad,
    "pixel_shuffle": F.pixel_shuffle,
    "pixel_unshuffle": F.pixel_unshuffle,
    "channel_shuffle": F.channel_shuffle,
    "affine_grid": F.affine_grid,
    "grid_sample": F.grid_sample,
    "unfold": F.unfold,
    "fold": F.fold,
}
