// Says what it knows. /healthz fails while the file named by UNREADY exists.
const fs = require("fs");

let probes = 0;
require("http")
  .createServer((request, response) => {
    if (request.url === "/healthz") {
      response.statusCode = fs.existsSync(process.env.UNREADY ?? "") ? 503 : 200;
      console.log(`probe ${++probes}`);
      return response.end();
    }
    response.end(
      JSON.stringify({
        pid: process.pid,
        cwd: process.cwd(),
        arguments: process.argv.slice(2),
        env: process.env,
        headers: request.headers,
        probes,
        workspace: fs.readdirSync(process.env.HOTSEAT_WORKSPACE),
      }),
    );
  })
  .listen(process.env.PORT, "127.0.0.1");
