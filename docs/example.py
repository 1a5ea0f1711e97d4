"""Does ideology predict the 1996 vote more strongly among graduates? Data: American National Election Studies."""

from statsmodels.datasets import anes96

import glminteract as gi

votes = anes96.load_pandas().data
votes["vote"] = votes["vote"].map({0: "Clinton", 1: "Dole"})
votes["degree"] = (votes["educ"] >= 5).map({False: "no", True: "yes"})

fit = gi.glm("vote ~ degree * selfLR + age", votes, family="binomial")
print(gi.report(fit))
