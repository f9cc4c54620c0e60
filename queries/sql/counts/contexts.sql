-- One row per distinct train context of each corpus and counted order.
create view contexts as
select corpus, n, context, r
from stored_contexts
