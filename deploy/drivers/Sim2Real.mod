MODULE Sim2Real
  ! Joint-move server for sim2real. Needs option 616-1 PC Interface. Call Sim2RealServe.
  ! This module has been checked for syntax only. It has not run on a controller.
  !
  ! Messages are 47 bytes either way: a letter, a sequence number (2 digits), six angles
  ! (thousandths of a degree + 500000), a time (ms + 1000), a checksum (3 digits), a line feed.

  LOCAL CONST string own_address := "192.168.125.1";
  LOCAL CONST num own_port := 50120;
  LOCAL CONST string robot_type := "IRB 120";
  LOCAL CONST num lowest{6} := [-165, -110, -110, -160, -120, -400];
  LOCAL CONST num highest{6} := [165, 110, 70, 160, 120, 400];
  LOCAL CONST num largest_step := 13;
  LOCAL CONST num top_speed := 75;

  LOCAL VAR socketdev server;
  LOCAL VAR socketdev client;

  PROC Sim2RealServe()
    SocketClose client;
    SocketClose server;
    SocketCreate server;
    SocketBind server, own_address, own_port;
    SocketListen server;
    WHILE TRUE DO
      SocketAccept server, client \Time:=WAIT_MAX;
      S2RServeClient;
      SocketClose client;
    ENDWHILE
  ENDPROC

  PROC S2RServeClient()
    VAR string request;
    VAR string status;
    VAR string reply;
    WHILE TRUE DO
      SocketReceive client \Str:=request \ReadNoOfBytes:=47 \Time:=WAIT_MAX;
      status := S2RObey(request);
      reply := status + StrPart(request, 2, 2) + S2RMeasuredAngles() + "1000";
      SocketSend client \Str:=reply + S2RChecksum(reply) + "\0A";
      IF status <> "K" THEN
        RETURN;
      ENDIF
    ENDWHILE
  ERROR
    IF ERRNO = ERR_SOCK_CLOSED OR ERRNO = ERR_SOCK_TIMEOUT THEN
      RETURN;
    ENDIF
    RAISE;
  ENDPROC

  ! K: done. G: garbled. R: refused. W: wrong robot.
  FUNC string S2RObey(string request)
    VAR num goal{6};
    VAR num now{6};
    VAR num seconds;
    VAR num way;
    VAR jointtarget target;
    IF NOT S2RIsRightRobot() THEN
      RETURN "W";
    ENDIF
    IF StrPart(request, 44, 3) <> S2RChecksum(StrPart(request, 1, 43)) THEN
      RETURN "G";
    ENDIF
    IF StrPart(request, 1, 1) = "J" THEN
      RETURN "K";
    ENDIF
    IF StrPart(request, 1, 1) <> "M" OR (NOT StrToVal(StrPart(request, 40, 4), seconds)) THEN
      RETURN "G";
    ENDIF
    seconds := seconds / 1000 - 1;
    S2RMeasure now;
    FOR axis FROM 1 TO 6 DO
      IF NOT StrToVal(StrPart(request, 6 * axis - 2, 6), goal{axis}) THEN
        RETURN "G";
      ENDIF
      goal{axis} := (goal{axis} - 500000) / 1000;
      way := Abs(goal{axis} - now{axis});
      IF goal{axis} < lowest{axis} OR goal{axis} > highest{axis} THEN
        RETURN "R";
      ENDIF
      IF way > largest_step OR way > top_speed * seconds THEN
        RETURN "R";
      ENDIF
    ENDFOR
    target.robax := [goal{1}, goal{2}, goal{3}, goal{4}, goal{5}, goal{6}];
    target.extax := [9E9, 9E9, 9E9, 9E9, 9E9, 9E9];
    MoveAbsJ target, v100 \T:=seconds, fine, tool0;
    RETURN "K";
  ENDFUNC

  FUNC bool S2RIsRightRobot()
    VAR string name;
    VAR num length;
    name := GetSysInfo(\RobotType) + "        ";
    length := StrLen(robot_type);
    RETURN StrPart(name, 1, length) = robot_type AND (NOT StrMemb(name, length + 1, STR_DIGIT));
  ENDFUNC

  PROC S2RMeasure(INOUT num angles{*})
    VAR jointtarget now;
    now := CJointT();
    angles{1} := now.robax.rax_1;
    angles{2} := now.robax.rax_2;
    angles{3} := now.robax.rax_3;
    angles{4} := now.robax.rax_4;
    angles{5} := now.robax.rax_5;
    angles{6} := now.robax.rax_6;
  ENDPROC

  FUNC string S2RMeasuredAngles()
    VAR num angles{6};
    VAR string text := "";
    S2RMeasure angles;
    FOR axis FROM 1 TO 6 DO
      text := text + NumToStr(Round(1000 * angles{axis}) + 500000, 0);
    ENDFOR
    RETURN text;
  ENDFUNC

  FUNC string S2RChecksum(string body)
    VAR num total := 0;
    FOR place FROM 1 TO StrLen(body) DO
      total := total + place * StrToByte(StrPart(body, place, 1) \Char);
    ENDFOR
    RETURN NumToStr(100 + (total MOD 887), 0);
  ENDFUNC
ENDMODULE
