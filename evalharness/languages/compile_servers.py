"""A javac and a tsc that stay, confined, since starting one costs ten times what a sample does.

Neither runs a sample's code or writes a file, and each gives every sample a new compiler context.
"""

import struct
from collections.abc import Sequence

from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Policy, Stopped
from evalharness.sandbox.sandbox import Sandbox

SECONDS = 5  # past these, a compiler of its own takes over
JAVAC = """
import java.io.*;
import java.net.URI;
import java.nio.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import javax.tools.*;

public class Server {
    static OutputStream out = new FileOutputStream(FileDescriptor.out);

    static byte[] read(DataInputStream in) throws IOException {
        byte[] data = new byte[in.readInt()];
        in.readFully(data);
        return data;
    }

    static void reply(char kind, byte[] data) throws IOException {
        ByteBuffer frame = ByteBuffer.allocate(21 + data.length).order(ByteOrder.nativeOrder());
        out.write(frame.put((byte) kind).putInt(data.length).put(new byte[16]).put(data).array());
    }

    public static void main(String[] options) throws IOException {
        DataInputStream in = new DataInputStream(System.in);
        JavaCompiler javac = ToolProvider.getSystemJavaCompiler();
        JavaFileManager libraries = javac.getStandardFileManager(null, null, null);
        while (true) {
            URI path = URI.create("file:/" + new String(read(in), StandardCharsets.UTF_8));
            String text = new String(read(in), StandardCharsets.UTF_8);
            JavaFileObject source = new SimpleJavaFileObject(path, JavaFileObject.Kind.SOURCE) {
                public CharSequence getCharContent(boolean lenient) { return text; }
                public String getName() { return path.getPath().substring(1); }
            };
            Map<String, ByteArrayOutputStream> made = new TreeMap<>();
            JavaFileManager files = new ForwardingJavaFileManager<JavaFileManager>(libraries) {
                public JavaFileObject getJavaFileForOutput(
                        Location place, String name, JavaFileObject.Kind kind, FileObject from) {
                    return new SimpleJavaFileObject(path, kind) {
                        public OutputStream openOutputStream() {
                            made.put(name, new ByteArrayOutputStream());
                            return made.get(name);
                        }
                    };
                }
            };
            StringWriter said = new StringWriter();
            List<String> flags = Arrays.asList(options);
            if (!javac.getTask(said, files, null, flags, null, Arrays.asList(source)).call()) {
                reply('F', said.toString().getBytes(StandardCharsets.UTF_8));
                continue;
            }
            for (String name : made.keySet()) {
                reply('V', (name + ".class").getBytes(StandardCharsets.UTF_8));
                reply('V', made.get(name).toByteArray());
            }
            reply('D', new byte[0]);
        }
    }
}
"""
TSC = """
const fs = require("fs"), ts = require(process.argv[1]), parsed = new Map();
function read(size) {
    const data = Buffer.alloc(size);
    for (let at = 0, more; at < size; at += more)
        if (!(more = fs.readSync(0, data, at, size - at))) process.exit();
    return data;
}
function reply(kind, text) {
    const data = Buffer.concat([Buffer.alloc(21), Buffer.from(text)]);
    data.write(kind);
    data.writeUInt32LE(data.length - 21, 1);
    for (let at = 0; at < data.length; ) at += fs.writeSync(1, data, at);
}
for (;;) {
    const {words, files} = JSON.parse(read(read(4).readUInt32BE()));
    const {options, fileNames} = ts.parseCommandLine(words), made = [];
    const host = ts.createCompilerHost(options), library = host.getSourceFile;
    host.getSourceFile = (name, version) => {
        if (name in files) return ts.createSourceFile(name, files[name], version);
        if (!parsed.has(name)) parsed.set(name, library(name, version));
        return parsed.get(name);
    };
    host.writeFile = (name, text) => made.push(name, text);
    const {diagnostics} = ts.createProgram(fileNames, options, host).emit();
    const said = ts.formatDiagnostics(ts.sortAndDeduplicateDiagnostics(diagnostics), host);
    if (!said) for (const text of made) reply("V", text);
    reply(said ? "F" : "D", said.slice(0, 10000));
}
"""


def compiled(
    sandbox: Sandbox, argv: Sequence[str], policy: Policy, *texts: str
) -> dict[str, bytes] | str | None:
    """The files that it made, or else its complaints. None if the server gave neither."""
    from evalharness.sandbox.confined.commands import become_server

    server, files = sandbox.resident(become_server, policy, argv[0], argv=argv), {}
    try:
        server.monitor.begin_step(SECONDS)
        for text in texts:
            data = text.encode(errors="replace")
            server.write(struct.pack(">I", len(data)) + data)
        while (frame := server.receive()).kind == wire.VALUE:
            files[frame.payload.decode()] = server.receive().payload
    except Stopped:
        sandbox.dismiss(become_server, argv[0])
        return None
    return files if frame.kind == wire.DONE else frame.payload.decode(errors="replace")
