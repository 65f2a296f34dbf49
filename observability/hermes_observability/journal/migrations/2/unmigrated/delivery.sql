CREATE TEMP TABLE suspects (outbox, span, since_ns, strikes, tries);
CREATE TEMP TABLE inherited (outbox, span, with_content, original);
