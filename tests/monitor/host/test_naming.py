import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.host.applications import served
from fastpath.monitor.host.naming import MAX_NAME, program_name


@pytest.mark.parametrize(
    ("comm", "exe", "command", "name"),
    [
        ("files", "files", "/srv/releases/41/files -v", "files"),
        ("current", "files-2.4", "/srv/current", "current"),
        ("files-2.4.1", "files-2.4.1", "./files-2.4.1", "files"),
        ("a-very-long-pro", "a-very-long-program", None, "a-very-long-program"),
        ("nginx", "nginx", "nginx:_worker_process", "nginx"),
        ("gunicorn: worke", "python3.11", "gunicorn:_worker", "gunicorn"),
        ("python3", "python3.11", "python3 -u -W error /srv/42/app.py --port 1", "app.py"),
        ("python3", "python3.11", "python3 -um http.server", "http.server"),
        ("python3", "python3.11", "python3 -mhttp.server", "http.server"),
        ("python3", "python3.11", "python3 -c secret", "python3"),
        ("python3", "python3.11", None, "python3"),
        ("uvicorn", "python3.11", "/venv/bin/python /venv/bin/uvicorn app", "uvicorn"),
        ("fastpath-serve", "python3.11", "python -m fastpath.cli serve", "fastpath-serve"),
        ("node", "node", "node -r dotenv/config /srv/server.js", "server.js"),
        ("MainThread", "node", "node /srv/server.js", "server.js"),
        ("node", "node", "node -e secret", "node"),
        ("node", "node", "node --eval=secret another", "node"),
        ("java", "java", "java -Xmx1g -jar /srv/shop-1.4.2-SNAPSHOT.jar", "shop.jar"),
        ("java", "java", "java -cp a.jar:b.jar org.shop.Main", "org.shop.Main"),
        ("sh", "dash", "sh -ec secret", "sh"),
        ("perl", "perl", "perl -0777ne secret", "perl"),
        ("ruby", "ruby3.1", "ruby -r json /srv/app.rb", "app.rb"),
        ("sh", "dash", "sh -ce secret", "sh"),
        ("bash", "bash", "bash -euo pipefail backup.sh", "backup.sh"),
        ("python3", "python3.11", "python3 -cpass secret", "python3"),
        ("python3", "python3.11", "python3 password=secret", "python3"),
        ("npm exec foo --", "node", "npm_exec", "npm"),
        ("next-server (v1", "node", None, "next-server"),
        ("app-3f9c2ab", "app-3f9c2ab", None, "app"),
        ("app-1.2.3-linux", "app-1.2.3-linux-amd64", None, "app-linux-amd64"),
        ("my server", "my server", None, "my server"),
        ("api-v2", "api-v2", None, "api-v2"),
        ("dotnet", "dotnet", "dotnet /srv/42/Files.dll --urls x Other.dll", "Files.dll"),
        ("dotnet", "dotnet", "dotnet exec --depsfile a.json Export-1.2.0.dll", "Export.dll"),
        ("dotnet", "dotnet", "dotnet nuget push --api-key secret", "dotnet"),
        ("Main", "mono-sgen", "mono --debug Shop.exe", "Shop.exe"),
        ("deno", "deno", "deno run --allow-read=a.ts --preload b.ts main.ts", "main.ts"),
        ("beam.smp", "beam.smp", "beam.smp -- -sname n1 -s files start -s init stop", "files"),
        ("beam.smp", "beam.smp", "beam.smp -- -run escript start -extra /bin/tool key", "tool"),
        ("beam.smp", "beam.smp", "beam -s elixir start_cli -setcookie secret -name a@b", "a"),
        ("beam.smp", "beam.smp", "beam.smp -s elixir start_cli -extra /srv/job.exs", "job.exs"),
        ("beam.smp", "beam.smp", "beam.smp -eval export:run(secret)", "export"),
        ("beam.smp", "beam.smp", "beam.smp -eval application:start(shop)", "shop"),
        ("beam.smp", "beam.smp", "beam.smp -eval secret -extra -s secret", "beam.smp"),
    ],
)
def test_a_program_is_named_without_its_release_or_its_arguments(comm, exe, command, name):
    assert program_name(comm, exe, command and command.split()) == name


@given(
    st.text(max_size=15),
    st.sampled_from(["python3", "java", "beam.smp", "dotnet", "x", ""]),
    st.lists(st.text()),
)
def test_every_process_has_a_name_of_bounded_length(comm, exe, argv):
    assert 0 < len(program_name(comm, exe, argv)) <= MAX_NAME


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("python /venv/bin/gunicorn -w 4 -b unix:socket shop:app", "shop:app"),
        ("python -m gunicorn --preload site.wsgi --bind=:80", "site.wsgi"),
        ("python /bin/gunicorn -w4 shop:create('hunter2') -e user:hunter2", "shop:create"),
        ("python /bin/gunicorn -c python:settings", None),
        ("python /bin/gunicorn --unheard-of user:hunter2", None),
        ("python /bin/gunicorn user:hunter2 shop:app", None),
        ("python /bin/gunicorn postgres://user:hunter2@db", None),
        ("gunicorn: master [shop:create('hunter2')]", "shop:create"),
        ("python /bin/uvicorn portal.asgi:application --port 80", "portal.asgi:application"),
        ("python serve.py user:hunter2", None),
        ("uwsgi --http-socket :80 --module=shop:app --env user:hunter2", "shop:app"),
        ("uwsgi --wsgi-file /srv/42/shop.py", "shop.py"),
    ],
)
def test_only_the_application_is_taken_from_a_servers_arguments(command, label):
    argv = command.split()
    name = program_name(argv[0].rstrip(":"), "uwsgi" if "uwsgi" in argv else "python", argv)
    assert served(name, argv) == label
