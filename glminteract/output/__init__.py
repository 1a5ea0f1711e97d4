"""Tables, sentences and plots of finished results. Computes no statistics."""
