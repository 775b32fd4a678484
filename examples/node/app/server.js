// Any server that listens on PORT will do. Every request names its tenant, which never changes.
const http = require("node:http");

let requests = 0;

const server = http.createServer((request, response) => {
  requests += 1;
  const tenant = request.headers["x-hotseat-tenant"];
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ tenant, pid: process.pid, requests }) + "\n");
});

server.listen(process.env.PORT, "127.0.0.1");
