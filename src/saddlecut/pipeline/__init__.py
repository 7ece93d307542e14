"""The composition of SaddleCut's stages, and the protocol of the back end that they run on."""
