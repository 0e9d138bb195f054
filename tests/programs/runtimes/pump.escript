#!/usr/bin/env escript
%% Copies FILE to every client: pump.escript MODE PORT FILE.
main([_, Port, File]) ->
    Options = [binary, {ip, {127, 0, 0, 1}}, {active, false}, {reuseaddr, true}],
    {ok, Listener} = gen_tcp:listen(list_to_integer(Port), Options),
    io:format("ready~n"),
    serve(Listener, File).

serve(Listener, File) ->
    {ok, Client} = gen_tcp:accept(Listener),
    {ok, Bytes} = file:read_file(File),
    gen_tcp:send(Client, Bytes),
    gen_tcp:close(Client),
    serve(Listener, File).
