<!DOCTYPE BIF [ <!ENTITY name SYSTEM "garden.net"> ]>
<BIF><NETWORK><NAME>&name;</NAME></NETWORK></BIF>
