-- One row per distinct train context and target. `r_target` is how often the target followed the context.
create view continuations as
select corpus, n, context, target, r as r_target
from stored_continuations
