// Copies FILE to every client: Pump MODE PORT FILE.
using System.Net;
using System.Net.Sockets;

var listener = new TcpListener(IPAddress.Loopback, int.Parse(args[1]));
listener.Start();
System.Console.WriteLine("ready");
while (true)
{
    using var client = listener.AcceptTcpClient();
    using var file = System.IO.File.OpenRead(args[2]);
    file.CopyTo(client.GetStream());
}
