import java.io.*;
import java.net.*;
import java.nio.channels.*;
import java.nio.file.*;
import java.util.concurrent.*;

/** Archive MODE PORT FOLDER serves files from a pool of threads: by "stream", or by transferTo. */
public class Archive {
    public static void main(String[] args) throws IOException {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1]));
        var listener = ServerSocketChannel.open().bind(address);
        var pool = Executors.newFixedThreadPool(4);
        while (true) {
            var client = listener.accept();
            pool.submit(() -> serve(client, args[0].equals("stream"), args[2]));
        }
    }

    static Void serve(SocketChannel client, boolean streams, String folder) throws IOException {
        try (client) {
            var lines = new BufferedReader(new InputStreamReader(client.socket().getInputStream()));
            var out = client.socket().getOutputStream();
            for (String line; (line = lines.readLine()) != null; ) {
                if (!line.startsWith("GET ")) continue;
                try (var file = new FileInputStream(Path.of(folder, line.split(" ")[1]).toFile())) {
                    long size = file.getChannel().size();
                    out.write(("HTTP/1.1 200 OK\r\nContent-Length: " + size + "\r\n\r\n").getBytes());
                    if (streams) {
                        var buffer = new byte[16384];
                        for (int n; (n = file.read(buffer)) > 0; ) out.write(buffer, 0, n);
                    } else {
                        for (long at = 0; at < size; ) at += file.getChannel().transferTo(at, size - at, client);
                    }
                }
            }
        }
        return null;
    }
}
