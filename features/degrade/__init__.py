"""What degrades audio on purpose: noise, filters, rooms, codecs, clipping and changes of speed."""
