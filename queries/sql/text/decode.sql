-- The text of one token id or a list of them. A corpus with no tokenizer gives the numbers, and a broken
-- character a question mark. DuckDB's own `decode`, of just a blob, still works.
-- The caller's columns are pasted in for the parameters, so every column in here has a name of its own.
create macro decoded(wanted_corpus, wanted_ids) as
case (
    select form
    from (
        select corpus, if(has_text, if(corpus in (select corpus from stored_vocabularies), 'text', 'missing'), 'ids')
        from stored_corpora
    ) as forms(form_corpus, form)
    where form_corpus = wanted_corpus
)
    when 'ids' then array_to_string(wanted_ids, ' ')
    when 'text' then if(len(wanted_ids) = 0, '', (
        select system.main.decode(unhex(string_agg(coalesce(hex(token_raw), '3F'), '' order by token_at)), 'replace')
        from unnest(wanted_ids) with ordinality as given(token_id, token_at)
        left join (
            from (select corpus, id, raw from stored_vocabularies) as known(token_corpus, token_id, token_raw)
            where token_corpus = wanted_corpus
        ) using (token_id)
    ))
    when 'missing' then error('The corpus ' || wanted_corpus || ' has no vocabulary yet. Run `gramgap reanalyze`.')
    else error('There is no corpus named ' || wanted_corpus || '.')
end;

-- By way of text, an id and a list of them can be cast alike.
create macro decode(wanted_corpus, wanted) as
decoded(wanted_corpus, ('[' || trim(wanted::text, '[]') || ']')::bigint[]),
(bytes) as system.main.decode(bytes)
