"""What a child can be asked to do. Each is `function(session, **request)`, and answers in JSON."""
