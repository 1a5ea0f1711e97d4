"""From read counts to log counts per million with precision weights. Matrices hold genes in rows."""
