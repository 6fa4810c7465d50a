"""Voxels, and V-DETR's sparse ResNet on them."""
