-- One row per unit of a table like `stored_targets`. What is chosen on one `half` is scored on the other.
create macro halves(halved) as table
select unit, mix32(unit) % 2 as half
from (select distinct unit from query_table(halved))
