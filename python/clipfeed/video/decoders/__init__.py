"""decord and libavcodec behind one interface, and the choice between them."""
