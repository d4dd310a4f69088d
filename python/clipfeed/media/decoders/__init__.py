"""decord, libavcodec and NVDEC behind one interface, and the choice between them."""
