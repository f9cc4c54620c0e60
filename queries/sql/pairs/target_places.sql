-- The one identity of a target, for a table like `stored_targets`: the text that it stands in and its place there.
-- That text is a split of a corpus or, for rows from a training loop that gave no `pos`, the sequence.
-- Blocks may repeat a place.
create macro target_places(targets) as table
with placed as (
    select
        sample, idx,
        if(pos is null, coalesce(sequence_hash, text_hash), text_hash) as text,
        if(pos is null, coalesce(sequence_pos, place), place) as place
    from query_table(targets)
)

select sample, idx, text, place, row_number() over (partition by sample, text, place order by idx) as nth
from placed
