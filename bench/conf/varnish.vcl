vcl 4.1;

backend origin {
    .host = "{{.Origin}}";
}

# Skip the built-in checks for cookies, methods and hosts.
sub vcl_recv {
    return (hash);
}

sub vcl_hash {
    hash_data(req.url);
    return (lookup);
}

# Streaming hands every miss back and forth between two threads, which one core gains nothing from.
sub vcl_backend_response {
    set beresp.do_stream = false;
    return (deliver);
}
