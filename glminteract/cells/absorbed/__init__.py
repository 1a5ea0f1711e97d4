"""The effects of a factor with thousands of levels, here called *units*, eliminated exactly.

The units' indicators share no rows, so their block of any cross-product is a diagonal D. With those columns first,

    [D   B]  =  R'R,    R = [D^1/2   D^1/2 A          ]    where A = D^-1 B.
    [B'  C]                 [0       chol(C - B'D^-1 B)]

A holds each unit's means of the other columns, and the corner is the factor of their variation within units. So the
units stay among the coefficients, with their errors, but nothing of their number squared is ever formed.

- `moments` holds D, B and C;
- `bordered` holds R, and solves with it;
- `columns` finds the indicators among a design's columns;
- `levels` finds those of a second large factor, `linked` eliminates them within the corner, and `laplacian` solves
  their equations;
- `operators` lets R, its inverse and the roots of covariances stand where a matrix would.
"""
