"""FlatBuffers itself: layouts, a checked reader and a writer. It knows no schema."""
